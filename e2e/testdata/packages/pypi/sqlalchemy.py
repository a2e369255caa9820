# Needs: SQLAlchemy==2.1.10 (database)
import uuid

from sqlalchemy import create_engine, func
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

engine = create_engine("sqlite://")


class Base(DeclarativeBase):
    pass


class Order(Base):
    __tablename__ = "orders"
    id: Mapped[uuid.UUID] = mapped_column(primary_key=True, default=uuid.uuid4)
    token: Mapped[str] = mapped_column(default=func.hex(func.randomblob(16)))


def main(params):
    Base.metadata.create_all(engine)
    with Session(engine) as session:
        order = Order()
        session.add(order)
        session.commit()
        return {"id": str(order.id), "token": order.token}
