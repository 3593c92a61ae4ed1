halyard_add_folders(examples FIRST common)
