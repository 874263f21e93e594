apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: grants.example.org
spec:
  group: example.org
  scope: Namespaced
  names: {kind: Grant, plural: grants}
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
              required: [subject, role]
              properties:
                subject: {type: string, minLength: 1}
                role: {type: string, enum: [viewer, editor, admin]}
