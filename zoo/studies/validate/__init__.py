"""Is a method's model the one that its closed form solves, and does its engine reach that model's posterior?"""
