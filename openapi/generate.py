"""Writes openapi.json beside this file. Run it after changing a route or a schema."""

import json
from pathlib import Path

from facealign.api.app import openapi

text = json.dumps(openapi(), indent=2, ensure_ascii=False) + "\n"
Path(__file__).with_name("openapi.json").write_text(text, encoding="utf-8")
