"""Finds the packages. `app` installs as `truecurve`, and the other source directories inside it."""

from setuptools import find_packages, setup

SOURCE_PACKAGES = find_packages(include=["app*", "common*", "inference*", "models*", "validation*"])

setup(packages=[f"truecurve.{name}".replace("truecurve.app", "truecurve") for name in SOURCE_PACKAGES])
