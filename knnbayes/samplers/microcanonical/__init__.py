"""The default exact method: log Z from sweeps at fixed numbers of bonds. Start with `rounds.py`.

With many classes the model jumps from disorder to order as beta rises, and sweeps at a fixed beta hardly ever cross.
Sweeps that make a fixed number of bonds K pass through the states in between, since more agreement then means fewer
attempts. This is the microcanonical ensemble of the random-cluster model.
"""
