"""The classic models by name. Each is a value for `cells`."""

LATENT_CLASSES = "classes"
# "profiles-VARIANCES-COVARIANCES", as a sharing and what else is equal between clusters.
LATENT_PROFILES = {
    "profiles-equal-zero": ("covariance", None),
    "profiles-varying-zero": ("none", None),
    "profiles-equal-equal": ("covariance", None),
    "profiles-varying-equal": ("none", "covariances"),
    "profiles-equal-varying": ("none", "variances"),
    "profiles-varying-varying": ("none", None),
}
CLASSIC = (LATENT_CLASSES, *LATENT_PROFILES)
NAMED_CELLS = ("independent", "full", *CLASSIC)
