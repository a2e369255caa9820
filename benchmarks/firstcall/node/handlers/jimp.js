// Makes a grey PNG thumbnail of a picture.
'use strict';

const { Jimp } = require('jimp');

/** @param {{picture: string, width: number}} params */
exports.main = async ({ picture, width }) => {
  const image = await Jimp.read(Buffer.from(picture, 'base64'));
  image.resize({ w: width }).greyscale();
  const png = await image.getBuffer('image/png');
  return { height: image.height, corner: image.getPixelColor(0, 0), png: png.toString('base64') };
};
