"""Modal identification on arrays: spectra, the estimator network, the decoder and likelihood refinement."""
