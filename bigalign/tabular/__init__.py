"""The columns of Arrow tables, for every format and list that has columns."""
