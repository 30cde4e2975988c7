"""What to press in Airflow's UI, in the words that messages use."""

OVERRIDE = "Override parameters on existing runs"
"""The box in the backfill dialog without which it sends no field."""
CLEAR_RUN = "clear the whole run: open the run, press ↻ at its top right (or Shift+C), and Confirm."
