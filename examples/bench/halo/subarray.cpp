// A grid exchange that leaves the packing to MPI's datatypes.
#include "halo/methods.hpp"

namespace bench {
namespace {

MPI_Datatype type_of(const Region &box, const Fields &fields) {
    std::array<int, 3> sizes{}, shape{}, corner{};
    int64_t place = box.first;
    for (int axis = 2; axis >= 0; --axis, place /= box.edge) {
        sizes.at(axis) = static_cast<int>(box.edge);
        shape.at(axis) = static_cast<int>(box.shape.at(axis));
        corner.at(axis) = static_cast<int>(place % box.edge);
    }
    MPI_Datatype face = MPI_DATATYPE_NULL, all = MPI_DATATYPE_NULL;
    check(MPI_Type_create_subarray(3, sizes.data(), shape.data(), corner.data(), MPI_ORDER_C, MPI_DOUBLE, &face));
    if (fields.count == 1) {
        all = face;
    } else {
        check(MPI_Type_create_hvector(fields.count, 1, fields.pitch * MPI_Aint{sizeof(double)}, face, &all));
        check(MPI_Type_free(&face));
    }
    check(MPI_Type_commit(&all));
    return all;
}

class Subarrays final : public Method {
public:
    explicit Subarrays(const Exchange &exchange) : comm_(exchange.session.comm), fields_(exchange.fields) {
        for (const std::vector<Link> *links : {&fields_.pattern.recvs, &fields_.pattern.sends})
            for (const Link &link : *links)
                types_.push_back(type_of(link.region, fields_));
        requests_.resize(types_.size());
    }
    Subarrays(const Subarrays &) = delete;
    Subarrays &operator=(const Subarrays &) = delete;
    ~Subarrays() override {
        for (MPI_Datatype &type : types_)
            check(MPI_Type_free(&type));
    }

    void run(Thread me) override {
        if (me.master()) {
            int k = 0;
            for (const Link &link : fields_.pattern.recvs) {
                check(MPI_Irecv(fields_.field(0), 1, types_[k], link.peer, 0, comm_, &requests_[k]));
                ++k;
            }
            for (const Link &link : fields_.pattern.sends) {
                check(MPI_Isend(fields_.field(0), 1, types_[k], link.peer, 0, comm_, &requests_[k]));
                ++k;
            }
            check(MPI_Waitall(k, requests_.data(), MPI_STATUSES_IGNORE));
        }
        me.barrier();
    }

private:
    MPI_Comm comm_;
    const Fields &fields_;
    std::vector<MPI_Datatype> types_;
    std::vector<MPI_Request> requests_;
};

} // namespace

void enter_subarray_peer(Race &race, const Exchange &exchange) {
    if (exchange.fields.pattern.grid)
        race.enter({"subarray"}, [&] { return std::make_unique<Subarrays>(exchange); });
}

} // namespace bench
