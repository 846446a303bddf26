"""Do these draws come from that posterior?"""
