"""The Prefect flows, installed as `lsa_pipeline.flows`."""

import os

# Prefect reads these on import, so they are set here, before any module of this package imports it.
TELEMETRY_OPT_OUT = {
    "DO_NOT_TRACK": "1",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
}
for name, value in TELEMETRY_OPT_OUT.items():
    os.environ.setdefault(name, value)
