"""Which sampler gets the right answer soonest?"""
