"""Reading, cleaning and writing treebanks."""
