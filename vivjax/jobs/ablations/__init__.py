"""The ablation study: `arms` says what is compared, `bench` trains and scores one arm, `study` runs and reports."""
