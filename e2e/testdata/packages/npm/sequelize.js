// Needs: sequelize@6.37.8 pg@8.23.1 (database)
const { DataTypes, Sequelize } = require('sequelize');

const sequelize = new Sequelize('postgres://shop:dummy@127.0.0.1/shop');
const Order = sequelize.define('Order', {
  id: { type: DataTypes.UUID, defaultValue: DataTypes.UUIDV4, primaryKey: true },
  ticket: { type: DataTypes.UUID, defaultValue: DataTypes.UUIDV1 },
});

exports.main = () => {
  const { id, ticket } = Order.build();
  return { id, ticket, ticketWithoutTime: ticket.slice(19) };
};
