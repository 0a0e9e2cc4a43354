"""Writing an eval set from documents."""
