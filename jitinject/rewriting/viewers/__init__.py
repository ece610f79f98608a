"""One file for each defect of a viewer, with the workaround for it."""
