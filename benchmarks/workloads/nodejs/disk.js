// Writes files to /tmp and reads them back. The answer counts the bytes that came back as written.
'use strict';

const fs = require('node:fs');

/** @param {{files: number, size: number}} params */
exports.main = ({ files, size }) => {
  const began = process.hrtime.bigint();
  const dir = fs.mkdtempSync('/tmp/disk-');
  for (let i = 0; i < files; i++) fs.writeFileSync(`${dir}/${i}`, Buffer.alloc(size, i));
  let answer = 0;
  for (let i = 0; i < files; i++) {
    if (fs.readFileSync(`${dir}/${i}`).equals(Buffer.alloc(size, i))) answer += size;
    fs.unlinkSync(`${dir}/${i}`);
  }
  fs.rmdirSync(dir);
  return { answer, ms: Number(process.hrtime.bigint() - began) / 1e6 };
};
