"""The fakes that authors test their handlers with."""
