"""Training the nine LCFI nets and the track tagger."""
