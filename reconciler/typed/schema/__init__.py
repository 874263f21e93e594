"""From a `Resource` class to its CustomResourceDefinition. It may import the rest of `typed`."""
