EXTRA_DIST += .dockerignore Containerfile \
	$(addprefix contrib/kubernetes/,cgperfd cgperfd.yaml render)

# Leaves the image in Buildah's and Podman's store, and in an archive for other hosts.
IMAGE = localhost/cgperfd:$(VERSION)
IMAGE_ARCHIVE = cgperfd-$(VERSION)-image.tar
CLEANFILES += $(IMAGE_ARCHIVE)
image:
	buildah build $(if $(BASE),--build-arg 'BASE=$(BASE)') --tag '$(IMAGE)' \
		--file $(srcdir)/Containerfile $(srcdir)
	buildah push '$(IMAGE)' 'oci-archive:$(IMAGE_ARCHIVE):$(IMAGE)'

.PHONY: image
