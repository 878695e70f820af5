"""`restore`: from a raw acquisition to the specimen's light, with nothing to tune."""
