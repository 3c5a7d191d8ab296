"""From video files to features.

A family of encoders is one file with a subclass of `pretrained.Encoder`, and one line here.
"""

# By the `model_type` in a model's config.json. A family, and JAX with it, is imported when used.
FAMILIES = {
    "dinov2": "owtal_jax.core.encoders.dinov2:DinoV2",
    "siglip": "owtal_jax.core.encoders.siglip:SigLip",
    "xclip": "owtal_jax.core.encoders.xclip:XClip",
}
