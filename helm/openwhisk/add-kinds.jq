# Adds fireworks' own Node.js and Python kinds to an OpenWhisk runtimes manifest. What the manifest has stays as it is, its
# defaults included: the controller cannot even read a stored action whose kind is no longer listed.
# Only a stock invoker looks at the image.
def add($language; $versions):
  .runtimes[$language] |= reduce $versions[] as $version (. // [];
    if any(.[]; .kind == "\($language):\($version)") then . else . + [{
      kind: "\($language):\($version)",
      default: (length == 0),
      deprecated: false,
      image: {prefix: "openwhisk", name: "action-\($language)-v\($version)", tag: "nightly"},
      attached: {attachmentName: "codefile", attachmentType: "text/plain"}
    }] end);

add("nodejs"; ["20", "18", "22", "24"]) | add("python"; ["3.11", "3.10", "3.12", "3.13"])
