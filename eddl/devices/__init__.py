"""What an emulated device is charged for, and what that takes of its time, power and memory.

A gradient is counted from the layers' shapes, or from the operators that a PyTorch module runs.
Optimisers, local rules, aggregation, averaging and codecs state their own passes and products. A
message costs two copies at the sender and one at the receiver, Python's calls, and the wait for the
next poll. All of a rank's work competes for its one device.

The counts of calls and of scalar operations were fitted on x86-64, and PyTorch's operators are
taken to be as efficient on ARM as there.
"""
