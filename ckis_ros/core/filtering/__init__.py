"""`ParticleFilter`, for users' own state-space models. Start with particle_filter.py."""
