"""The rows' way in: a Source yields Batches, which a Schema describes."""
