apiVersion: v2
name: rightsizer
description: A recommender for the Kubernetes Vertical Pod Autoscaler
type: application
version: 0.1.0
keywords: [autoscaling, vpa]
