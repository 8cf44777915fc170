"""Row files, model folders and hub downloads."""
