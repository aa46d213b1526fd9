"""Real commands under real faults. `docs/contributing/faults.md` says what each test does."""

import pytest

pytest.register_assert_rewrite("faults.jobs", "faults.processes")
