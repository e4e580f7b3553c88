"""Build the manual with `sphinx-build -W docs docs/_build`."""

import clipcore

project, release = "clipcore", clipcore.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
exclude_patterns = ["_build"]
default_role = "py:obj"
myst_heading_anchors = 3
autodoc_default_options = {
    "members": True,
    "member-order": "bysource",
    "exclude-members": "get_metadata_routing, set_fit_request, set_partial_fit_request, "
    "set_score_request, set_predict_request, set_predict_proba_request, "
    "set_predict_log_proba_request, set_decision_function_request",
}
autodoc_typehints = "none"
napoleon_use_ivar, napoleon_use_param = True, False
