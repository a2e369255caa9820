const EXTENSIONS = ['.html', '.http', '.json', '.svg', '.text'];

/** @param {{path?: string, web?: boolean, ext?: string, trigger?: boolean}} params */
function main({ path, web, ext, trigger }) {
  const { __OW_API_HOST: host, __OW_NAMESPACE: namespace } = process.env;
  const inPackage = path && path.includes('/');
  if (web !== true) {
    if (trigger && inPackage) return { error: 'triggers are not allowed in packages.' };
    const parts = [host, 'api/v1/namespaces', namespace, trigger === true ? 'triggers' : 'actions', path];
    return { url: parts.filter(Boolean).join('/') };
  }
  if (trigger) return { error: 'triggers are not allowed for web actions.' };
  if (ext && !EXTENSIONS.includes(ext)) {
    return { error: `extension for web action must be one of ["${EXTENSIONS.join('", "')}"].` };
  }
  const action = path ? `${inPackage ? '' : '/default'}/${path}${ext || ''}` : '';
  return { url: `${host}/api/v1/web/${namespace}${action}` };
}
