// Needs: mongoose@9.13.7 (database)
const mongoose = require('mongoose');

const Order = mongoose.model('Order', new mongoose.Schema({ item: { type: String, required: true }, lines: [{ count: Number }] }));

exports.main = async () => {
  const order = new Order({ item: 'tea', lines: [{ count: 2 }] });
  await order.validate();
  return { id: order.id, idWithoutTime: order.id.slice(8), lineIdWithoutTime: order.lines[0].id.slice(8) };
};
