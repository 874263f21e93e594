apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: routes.example.org
spec:
  group: example.org
  scope: Namespaced
  names: {kind: Route, plural: routes}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [host, service]
              properties:
                host: {type: string, format: hostname}
                path: {type: string, pattern: '^/', default: /}
                service: {type: string, maxLength: 63, pattern: '^[a-z]([-a-z0-9]*[a-z0-9])?$'}
                port: {type: integer, minimum: 1, maximum: 65535, default: 80}
