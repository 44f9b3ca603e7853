#!/bin/sh
# From intent to outcome with kcat alone.
#
#     examples/upgrade_with_kcat.sh prod-1 workers 4.20.9 change-1234
set -eu
cluster=$1 pool=$2 version=$3 id=$4
brokers=${INTENTD_KAFKA_BOOTSTRAP:-localhost:9092}
prefix=${INTENTD_PREFIX:-intentd}

# The key is the cluster. With this partitioner kcat places it where Kafka's Java client does.
kcat -P -b "$brokers" -t "$prefix.intents" -k "$cluster" -X partitioner=murmur2_random <<EOF
{"id": "$id", "type": "intentd.v1.SetNodePoolVersion", "data": {"cluster": "$cluster", "nodePool": "$pool", "version": "$version"}}
EOF

# An outcome's subject is its operation's uid. Reading from the beginning also finds that of a retry.
until kcat -C -b "$brokers" -t "$prefix.outcomes" -o beginning -e -q |
    grep -F -m 1 "\"subject\":\"$cluster/intents/$id\""; do
    sleep 1
done
