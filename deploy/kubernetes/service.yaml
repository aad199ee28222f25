apiVersion: v1
kind: Service
metadata:
  name: faceparts
spec:
  selector:
    app.kubernetes.io/name: faceparts
  ports:
    - name: http
      port: 80
      targetPort: http
