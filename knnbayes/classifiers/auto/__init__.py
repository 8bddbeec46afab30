"""`--model auto`."""
