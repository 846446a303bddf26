"""Does a fit recover truths that were drawn from its prior?"""
