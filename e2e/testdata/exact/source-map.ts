// source-map.min.js is made from this file, with esbuild 0.28.2:
//   esbuild source-map.ts --bundle --minify --platform=node --sourcemap=inline --sources-content=false --outfile=source-map.min.js
function total(xs: number[]): number {
  let s = 0;
  for (const x of xs) s += x;
  return s;
}
function explode(): never {
  throw new Error('thrown in explode');
}
function innocent(a: number): number {
  console.log('not called', a);
  return a + 1;
}
export function main(p: { other?: boolean }) {
  if (p.other) return { n: innocent(1) };
  total([1, 2, 3]);
  try { explode(); } catch (e) { return { stack: (e as Error).stack!.split('\n').slice(0, 3) }; }
}
