"""The language of equations: any fields, each with c·∂ₜᵏu = div(flux) + source."""
