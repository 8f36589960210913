"""`python -m tests.pinned` renews the stored digests, and names those that changed."""

import json

from tests.pinned.cases import CASES
from tests.pinned.digests import FILE, digest_of, stored

before = stored()
after = {name: digest_of(name, "cpu") for name in CASES}
FILE.write_text(json.dumps(after, indent=2) + "\n")
print("changed:", ", ".join(repr(name) for name in after if after[name] != before.get(name)) or "none")
