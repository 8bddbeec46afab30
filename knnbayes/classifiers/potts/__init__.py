"""`dnn`, `bknn` and `pknn`: Potts models on the neighbour graph."""
