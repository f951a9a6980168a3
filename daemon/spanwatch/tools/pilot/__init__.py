"""Whether an intervention does an agent more good than harm, from tasks run with and without it."""
