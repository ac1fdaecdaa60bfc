"""The particle filter: propose, weigh, compress. It knows no sensor, and no pose space in particular."""
