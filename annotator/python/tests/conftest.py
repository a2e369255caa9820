import sys
from types import ModuleType

import pytest
from fireworks_annotator import Jit, annotate


@pytest.fixture
def deploy(tmp_path, monkeypatch):
    """Writes an action's files and loads it as the launcher does. Each call is a fresh load."""
    monkeypatch.syspath_prepend(tmp_path)
    jits = []

    def unload():
        while jits:
            jits.pop().uninstall()
        for name, module in list(sys.modules.items()):
            if str(getattr(module, "__file__", "")).startswith(str(tmp_path)):
                del sys.modules[name]

    def load(source, profile=(), **others):
        unload()
        for name, text in {"__main__": source, **others}.items():
            (tmp_path / f"{name}.py").write_text(text)
        jits.append(Jit(str(tmp_path), list(profile)))
        jits[0].install()
        module = ModuleType("main__")
        exec(annotate(source.encode(), str(tmp_path / "__main__.py"), "main", jit=True).code, vars(module))
        return jits[0], module

    yield load
    unload()
