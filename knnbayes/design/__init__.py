"""The design of the study, as far as the table shows it: which rows belong together, and which columns are unfair."""
