"""The paper's algorithm under a plan from `clipcore.theory`."""
