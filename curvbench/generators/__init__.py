"""The sources of data, the builder of datasets, and the named tasks."""
