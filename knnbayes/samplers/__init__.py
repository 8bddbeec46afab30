"""The methods of inference for `dnn`, `bknn` and `pknn`: arrays in, arrays out.

target.py          what is to be sampled
pseudo.py          --method pseudo; with intercepts, pseudo_intercepts.py
path.py            --method path
microcanonical/    --method microcanonical, the default on small tables; --evidence; predict --joint
reweighting/       --method reweighting, the default on large tables and with intercepts
mcmc/              --method exchange and moller, and the ensemble sampler
labels/            --aux-sampler: draws of a labelling at fixed parameters, which every exact method needs
grid.py            posteriors held on a grid of beta and the reach
seeded.py          the threads and the random streams that a method runs on
lattice.py         the least-squares fit of log Z to its measured differences
"""
