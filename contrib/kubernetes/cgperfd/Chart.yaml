# SPDX-License-Identifier: MIT
apiVersion: v2
name: cgperfd
description: Counters, CPI and usage of every container, and which pod delays which
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.25.0-0"
