"""The zarr format: schema, writer, reader, windows and splits."""
