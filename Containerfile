# `hack/image` builds the static binary and gathers these files.
FROM scratch
# Gardener runs ./machine-controller-manager, which is a link to the binary.
COPY root/ /
WORKDIR /
# For an API server whose kubeconfig names no certificate authority.
COPY ca-certificates.crt /etc/ssl/certs/
LABEL org.opencontainers.image.title="landfall" org.opencontainers.image.licenses="Apache-2.0"
USER 65532:65532
EXPOSE 10258
ENTRYPOINT ["/landfall"]
CMD ["controller"]
